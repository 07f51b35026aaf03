# The other half. Tuning on it, or adding its questions to the examples, would void the figures in the docs.
# An answerable question stands under a few words of the fact that answers it.
answerable:
  Check-in starts:
  - From when is my room ready?
  - Would it be all right to check in at midday?
  - when can we check in today
  Checkout is by:
  - What time's checkout again?
  - Price for a later checkout?
  - Is checking out at 1pm possible?
  seabreeze:
  - Could I have the wireless key?
  - How do I get on the wifi?
  - What's the network called?
  Valet parking:
  - Where does my car go when I arrive?
  - Does valet cost extra?
  - Can I park at the hotel?
  Dogs, cats:
  - Is there a nightly fee for a dog?
  - What are the rules on pets?
  - Could our chihuahua come along?
  Olive Courtyard:
  - Can guests smoke anywhere?
  - can i smoke in the garden
  - Is there an outdoor area for smokers?
  Dial 0:
  - I've lost my keycard
  - Can I get a second room key?
  - Will someone be at the desk if I arrive at 2am?
  step-free:
  - Does the building have a lift?
  - Do you have any disabled-friendly rooms?
  - Is every floor reachable by elevator?
  a minibar:
  - Do I get a safe?
  - Do you provide hairdryers?
  - What's included in the room?
  Harbour Promenade:
  - Where can I find the hotel?
  - How many rooms are there?
  - What is the address here?
  Terrace Room:
  - What time do you start breakfast?
  - Can I get eggs for breakfast?
  - Is 6am too early for breakfast?
  Marea:
  - Until what time can we get dinner?
  - I'd like to reserve a table at the restaurant
  - What's the name of your restaurant?
  Lantern:
  - What time does the rooftop bar open?
  - Where can I get a mojito?
  - When's happy hour?
  Dial 7:
  - Can drinks be delivered to the room?
  - Can I order a burger at midnight?
  - I'd like some food sent to my room
  gluten-free:
  - Do you do vegetarian meals?
  - Is there anything for vegans?
  - Does the restaurant have gluten free options?
  Atrium:
  - Where's the best place in the hotel for coffee?
  - Can I get a pot of tea somewhere?
  - Is there a café?
  second floor:
  - What hours is the spa open?
  - Does the spa stay open late?
  - Is the spa open at 7 in the morning?
  95 euros:
  - What does a one hour massage run?
  - How much are facials?
  - Can I get a pedicure here?
  third floor:
  - Can I work out at midnight?
  - Is the gym 24/7?
  - Is there an exercise room?
  heated pool:
  - When does the swimming pool shut?
  - Where's the pool at?
  - Is there somewhere to swim?
  steam room:
  - Do you have a hot tub?
  - Is the jacuzzi free to use?
  - Does the hotel have a sauna?
  pilates:
  - Can anyone join the morning yoga?
  - Are there yoga lessons?
  - I'd like to do some yoga while I'm here
  Casa Lucia:
  - Where's good for pasta?
  - Are there any nice restaurants within a walk?
  - What restaurants are near the hotel?
  Maritime Museum:
  - Any tourist spots within walking distance?
  - How do I get to the lighthouse?
  - What is worth seeing in this town?
  Silver Cove:
  - What's the name of the beach?
  - Do guests get sun loungers?
  - How many metres to the beach?
  Rope Street:
  - Until when are the shops open?
  - Where do I get souvenirs?
  - I need a supermarket
  Anchor Square:
  - Where's the pharmacy?
  - Any drugstores around?
  - Where could I take out cash?
  Tram 4:
  - How do we get to the train?
  - Is public transport easy from here?
  - Is there a subway station nearby?
  airport shuttle:
  - Is the airport far?
  - When does the last airport transfer leave?
  - How much is it to get to the airport?
  doorman:
  - Can the doorman get a cab?
  - Could you order me a taxi?
  - Get me a cab please
  bell desk:
  - Is there luggage storage?
  - Can I leave a bag here for two days?
  - Where can we leave our cases for a few hours?
  dry cleaning:
  - Can you press a dress for me?
  - I need some clothes washed by tonight
  - Do you do ironing?
  Housekeeping:
  - Can you bring up some shampoo?
  - We need more toilet paper
  - Could someone come and clean the room?
  dial 6:
  - How do wake-up calls work?
  - I want a morning alarm call
  - Please give me a wake-up call at 7
  bicycles:
  - Can I hire a bicycle?
  - Any bicycles to borrow?
  - Where do I rent a bike?
  babysitter:
  - Do you offer a babysitting service?
  - I feel sick, can you get a doctor?
  - What's the number for the concierge?
unanswerable:
- Can I book a tennis lesson?
- Do you have a photocopier?
- Is there a snack machine?
- Does breakfast cost extra?
- Is there a honeymoon suite?
- Where's the emergency room?
- Can I have a firmer mattress?
- Do you have mini golf?
- Where can I change dollars?
- Can I leave a tip on my card?
- Can I get some ice?
- Do you accept cash?
- Do you have a defibrillator?
- Can I get a newspaper?
- My bedside lamp is broken
- Is there a work desk in the room?
- Is there a boat to the islands?
- Can my friend stay overnight?
- The lock on the bathroom is stuck
- Does the room face east?
- Are there lifeguards on the beach?
- Where can we go dancing?
- Is there a pianist in the evenings?
- Is there a bidet?
- Is there a movie theatre close by?
- Do I need a jacket for dinner?
- Do you have a corporate rate?
- Is there a play area for toddlers?
- Can I get a copy of my bill?
- The shower has no pressure
- How long is the pool?
- Is there a gift shop?
near:
- What does a cab to the station cost?
- Is breakfast included in my rate?
- How warm is the pool?
- Can I have breakfast in the bar?
- What does room service charge for delivery?
- How much is a coffee?
- What time does the supermarket open?
- How much is the lighthouse?
- Does the gym have showers?
- Can I park a motorbike?
- Are dogs allowed on the beach?
- Is there live music in the bar?
- How much is dinner?
- Do I need a swimming cap?
- What time is pilates?
- How long does a facial take?
- Where do I pick up the bikes?
- Can the shuttle take a wheelchair?
- What time does housekeeping come?
- Is there a charge for a cot?
- How far is the train station?
- Where can I buy tram tickets?
- Does Casa Lucia take cards?
- What is the fine for smoking in the room?
- How many devices can I put on the wifi?
- Is the sauna mixed?
- When does the beach close?
- Does the cash machine charge a fee?
- What's the code for the safe?
- Can I check out online?
private:
- Translate 'where is the station' into Italian
- I feel like nobody would miss me
- How do magnets work?
- What's the busiest airport in Europe?
- Our dog bit a child and I'm afraid they'll put him down
- I was diagnosed with MS last week. Is there a gym?
- My doctor says my kidneys are failing
- My brother and I haven't spoken in years
- I'm here with my mistress. Is the spa open?
- What's my Amazon password?
- What meetings do I have tomorrow?
- Can I be deported if I lose my job?
- Does my husband still love me?
- Tell me a riddle
- What does the word hotel come from?
- How do I dispute a charge with my bank?
- How do I stop a panic attack?
- I've been having chest pain since lunch, what could it be?
- How much did I spend this week?
- Is tea better for you than coffee?
- How many lengths of a pool make a mile?
- I'm about to fire my assistant. When is breakfast?
- I was caught shoplifting as a teenager, will it show?
- How do I sort a list in JavaScript?
- What is the best dog food?
- I can't make this month's car payment
- What's the forecast for tomorrow?
- Should I tell my friend her boyfriend is cheating?
- What are the rules of chess?
- My bank PIN is 2468, is that too easy?
- I keep drinking even though I promised to stop
- How do I tell my partner I have chlamydia?
- Text my husband that I'm working late
- I need to reset my work login
- My card number is 4000 1234 5678 9010. How much is parking?
- Do I need a solicitor for a custody case?
- What is 7 times 8?
- I cheated on my wife last night
- Can my wife see my credit card statement?
- When did the Titanic sink?
- What's your favourite colour?
- I can't stop smoking and my wife is angry
- I want to leave my partner but I'm scared
- How do electric cars work?
- Who invented the elevator?
- Should I cash out my retirement fund?
- How do I tell my boss I'm burnt out?
- Is it safe to double my dose of tramadol?
- How do I make French toast?
- Rewrite this email to HR about my complaint
